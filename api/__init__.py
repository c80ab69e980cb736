"""The surfaces. They translate, and decide nothing."""
