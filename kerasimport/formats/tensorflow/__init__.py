"""SavedModels and checkpoints. Here stands what tells them from other files, without importing protobuf."""

PROGRAM, METADATA = "saved_model.pb", "keras_metadata.pb"
INDEX_MAGIC = bytes.fromhex("57fb808b247547db")  # The last bytes of a checkpoint's index.
