"""What the files of several formats are made of: mapped bytes, zip archives, JSON and raw tensors."""
