"""Starts runs, and sees them through to a checked best."""

TUNERS = {
    "fast": "guided by a model",
    "xgb": "AutoTVM's XGBTuner",
    "ga": "AutoTVM's genetic algorithm",
    "random": "AutoTVM's random search",
    "grid": "AutoTVM's grid search",
    "droplet": "AutoTVM's coordinate descent",
}
DEFAULT_SECONDS = 60
