"""Pictures of a model. They need matplotlib, which is imported on use."""
