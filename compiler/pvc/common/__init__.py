"""Small parts that every package uses: files, units, templates and progress bars."""
