#include "ops/cpu/streams.h"

#include <algorithm>

#include "ops/cpu/parallel.h"
#include "ops/shapes.h"
#include "ops/streams.h"

namespace lockstep::cpu {

void MixStreams(ThreadPool& pool, const RowKernels& kernels, Matrix gates, Matrix x, Matrix out) {
  const int streams = x.cols / out.cols;
  CheckShape(x, out.rows, streams * out.cols);
  CheckShape(gates, x.rows, x.cols);
  ForEachItem(pool, x.rows, 3 * x.cols, [&](int row, int) {
    kernels.sigmoid_gate(gates.Row(row), x.Row(row), x.cols, gates.Row(row));
    std::fill_n(out.Row(row), out.cols, 0.0F);
    for (int at = 0; at < x.cols; at += out.cols) {
      kernels.add_scaled(gates.Row(row) + at, 1 / static_cast<float>(streams), out.cols,
                         out.Row(row));
    }
  });
}

void AddToStreams(ThreadPool& pool, const RowKernels& kernels, Matrix y, Matrix weights, Matrix x) {
  CheckShape(x, y.rows, weights.cols * y.cols);
  CheckShape(weights, y.rows, weights.cols);
  ForEachItem(pool, x.rows, x.cols / 2, [&](int row, int) {
    for (int stream = 0, at = 0; stream < weights.cols; ++stream, at += y.cols) {
      kernels.add_scaled(y.Row(row), weights.Row(row)[stream], y.cols, x.Row(row) + at);
    }
  });
}

void MatchStreams(ThreadPool& pool, const RowKernels& kernels, Matrix a, Matrix b, Matrix out) {
  const int width = a.cols / out.cols;
  CheckShape(a, out.rows, out.cols * width);
  CheckShape(b, a.rows, a.cols);
  ForEachItem(pool, a.rows, a.cols / 2, [&](int row, int) {
    for (int stream = 0, at = 0; stream < out.cols; ++stream, at += width) {
      out.Row(row)[stream] =
          recipe::MatchOfStreams(kernels.dot(a.Row(row) + at, b.Row(row) + at, width), width);
    }
  });
}

}  // namespace lockstep::cpu
