"""From settings to a build folder: `pvc.build.pipeline.build`."""
