"""What users keep on disk: settings, boards, the report and the build folder."""
