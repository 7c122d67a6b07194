"""One step of training: its loss, and the parameters after it."""

from _training import check, momentum, perceptron

check(perceptron(), momentum, steps=1)
