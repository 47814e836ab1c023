import argparse
from collections.abc import Callable
from typing import Any


def add_commands(add: Callable[[str, Any], argparse.ArgumentParser]) -> None:
    pass
