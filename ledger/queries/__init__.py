"""Questions that the log answers by itself: points, diff, blame and bisect."""
