"""The product's name and release."""

NAME = "vnv-workbench"
__version__ = "0.3.0"
