"""The parts of cpu_table.py."""
