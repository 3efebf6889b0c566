"""Fisher's linear discriminant. `solution.fit_discriminant` shows a whole fit.

- `statistics` reduces the rows to sufficient statistics, which later rows can update.
- `primal` whitens the classes' shared covariance, as a matrix of columns by columns.
- `dual` does the same from a matrix of rows by rows, when that is the smaller.
- `solution` turns the whitened class means into log-odds and Fisher's directions.
- `products` has the arithmetic on X that the others share.
"""
