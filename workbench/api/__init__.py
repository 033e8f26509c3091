"""The functions behind the commands, one module each. Import them from `workbench`."""
