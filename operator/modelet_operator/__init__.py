"""The Modelet operator: turns InferenceService resources into Deployments and Services."""
