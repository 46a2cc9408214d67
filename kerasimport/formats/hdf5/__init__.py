"""All raw HDF5 access."""
