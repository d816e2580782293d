from servedebug.check.inside.run import review

__all__ = ["review"]
