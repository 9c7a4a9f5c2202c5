"""Readers of images: IDX files, CIFAR batches and folders of pictures."""
