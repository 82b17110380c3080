"""Trains a small Keras classifier on scikit-learn's digits. It knows nothing of gpuseat."""

import os

import keras
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def main() -> None:
    keras.utils.set_random_seed(0)
    device = "cuda" if tf.config.list_physical_devices("GPU") else "cpu"
    print(f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')}, computing on {device}")

    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)

    model = keras.Sequential([keras.layers.Dense(64, "relu"), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(train_x, train_y, batch_size=64, epochs=15, verbose=0)
    print(f"accuracy {model.evaluate(test_x, test_y, verbose=0)[1]:.3f}")


if __name__ == "__main__":
    main()
