"""How an index lies in a folder or on S3. This layer knows files, and holds no formula."""
