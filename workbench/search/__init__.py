"""Which config to try next. Needs numpy and XGBoost, and neither TVM nor a device."""
