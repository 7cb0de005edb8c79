"""Screening of candidate lists."""
