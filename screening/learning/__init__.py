"""What every model is made of: scaling, estimators, intervals, domains and files. It knows no chemistry."""
