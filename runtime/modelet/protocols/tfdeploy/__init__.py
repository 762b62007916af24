"""The routes of tfdeploy's `serve_savedmodel`."""
