"""Float formats, the program graph, the builder of programs and inputs, and printers. Starts no process."""
