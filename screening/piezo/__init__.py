"""Lead-free piezoceramics: d33, Td, Tc and permittivity from composition and processing."""

from deltaks.lazy import exports

# Imported on first use: predicting needs neither scikit-learn, torch nor shap.
_HOME = {
    "PiezoModel": "model",
    "explain": "explanation",
    "fit": "fitting",
    "predict": "prediction",
    "suggest": "suggestion",
}
__all__ = list(_HOME)
__getattr__ = exports(__name__, _HOME)
