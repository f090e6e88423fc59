from wgi.core.covariance import Covariance

__all__ = ["Covariance"]
