"""Labels from other codes. docs/importing.md says what each reader takes and refuses."""
