"""Drop-in replacements for widely copied TensorFlow helper modules: change the import only."""
