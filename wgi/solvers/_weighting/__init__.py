"""What `pooling` needs of the instances: its loss on one block, and where to start."""
