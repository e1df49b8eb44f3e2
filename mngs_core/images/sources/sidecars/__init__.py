"""Files that describe the images beside them, alike in a folder, on S3 and in an archive."""
