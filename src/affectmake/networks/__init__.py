"""All torch modules. Nothing here is imported before a job needs it."""
