from .loading import load_source as load_source
