"""Files that hold many images: tar, zip, Parquet and CIFAR batches."""
