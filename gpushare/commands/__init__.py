"""What the `gpushare` command does on a cluster. It has only the user's kubeconfig, and talks only to the API server."""


class Failure(Exception):
    """One line that names the cause and the way out."""
