"""What every other part shares: results, intervals, options, errors and kernels."""
