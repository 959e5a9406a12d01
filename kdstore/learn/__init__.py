"""The k-NN method on a stored column: classification, regression and the choice of k.

`voters` finds the neighbours, `target` reads their `labels`, and `votes` decides. `predict` joins
the three for new points, and `selection` for stored ones, with `folds` and `scoring`.
"""

from kdstore.learn.predict import class_probabilities, classify, regress
from kdstore.learn.selection import Choice, select_k, task_of

__all__ = ["Choice", "class_probabilities", "classify", "regress", "select_k", "task_of"]
