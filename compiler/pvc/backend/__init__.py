"""From an int8 graph to its C: the schedule, the memory plan and the generated code."""
