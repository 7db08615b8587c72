#include <algorithm>
#include <array>
#include <vector>

#include "ops/cpu/linear/multiplier.h"
#include "ops/cpu/linear/packed_weight.h"
#include "ops/cpu/pages.h"

namespace lockstep::cpu {
namespace {

constexpr std::ptrdiff_t kPrefetchDistance = 768;  // In each of a sweep's streams.
// Prepared rows that meet every tile before the next ones do: half of a small L2 cache.
constexpr std::ptrdiff_t kResidentBytes = 256 << 10;
// Up to so many panels, a piece waits for memory, and takes as many tiles in a sweep as it can.
// With more, the tiles of a sweep must fit in the cache beside the panels.
constexpr int kStreamingPanels = 3;
constexpr std::ptrdiff_t kResidentTileBytes = 128 << 10;
// From so many panels on, taking 4-bit codes apart once is less work than in each sweep.
constexpr int kUnpackingPanels = 5;
// Below these, another task costs more than it saves.
constexpr std::int64_t kSmallestTask = 128 << 10;  // In the units of Piece::tile_cost.
constexpr std::int64_t kSerialActivations = 8 << 10;

// Activations as one kernel takes them, in panels of nearly equal height.
struct Input {
  Matrix x;
  const PackedWeight* weight;  // The first that uses it.
  const Kernel* kernel;
  int first_panel;
  int panels;
  std::ptrdiff_t row_bytes;

  int FirstRow(int panel) const { return static_cast<int>(std::int64_t{panel} * x.rows / panels); }
};

struct Panel {
  int input;
  int first_row;
  int rows;
  std::ptrdiff_t offset;  // In the prepared memory.
};

enum class Conversion { kNone, kExpand, kUnpack };

// A product, or as many of its panels as stay in the cache. Tasks are cut from the line of all
// pieces' tiles, by cost.
struct Piece {
  const Projection* projection;
  Conversion conversion;
  Layout layout;  // Of the tiles after that.
  const Kernel* kernel;
  int streams;  // Tiles in a sweep.
  int first_panel;
  int panels;
  std::int64_t start;
  std::int64_t tile_cost;
};

// The tiles of one sweep.
struct Tiles {
  int first;
  int count;
  int apart;
};

class VectorMultiplier final : public Multiplier {
 public:
  VectorMultiplier(ThreadPool& pool, const Kernels& kernels, bool narrow)
      : pool_(pool), kernels_(kernels), narrow_(narrow), scratch_(pool.size()) {}

  void Multiply(std::span<const Product> products) override {
    Plan(products);
    if (pieces_.empty()) return;
    CutTasks();
    const int tasks = activations_ <= kSerialActivations ? 1 : Count(panels_);
    pool_.ParallelFor(tasks, [&](int task, int thread) {
      const int end = tasks == 1 ? Count(panels_) : task + 1;
      for (int panel = task; panel < end; ++panel) Prepare(panels_[panel], thread);
    });
    pool_.ParallelFor(Count(cuts_) - 1,
                      [&](int task, int thread) { RunTask(cuts_[task], cuts_[task + 1], thread); });
  }

 private:
  static const PackedWeight& WeightOf(const Projection& projection) {
    return static_cast<const PackedWeight&>(*projection.weight);
  }

  static void Reserve(Pages& pages, std::size_t bytes) {
    if (pages.size() < bytes) pages = Pages(std::max(bytes, 2 * pages.size()));
  }

  // Chooses how the piece's tiles reach a kernel.
  void ChooseMethod(Piece& piece) {
    if (!narrow_ && piece.layout.format >= Format::kInt8) {
      piece.conversion = Conversion::kExpand;
      piece.layout = Expanded(piece.layout);
    } else if (BitsOf(piece.layout.format) == 4 && piece.panels >= kUnpackingPanels) {
      piece.conversion = Conversion::kUnpack;
      piece.layout = Unpacked(piece.layout);
      piece.kernel = &kernels_.unpacked;
    }
    const bool converts = piece.conversion != Conversion::kNone;
    const std::ptrdiff_t tile_bytes = piece.layout.tile_bytes;
    if (converts || piece.panels > kStreamingPanels) {
      piece.streams = static_cast<int>(
          std::clamp<std::ptrdiff_t>(kResidentTileBytes / tile_bytes, 1, kMaxPassTiles));
    }
    if (converts)
      scratch_bytes_ = std::max<std::size_t>(scratch_bytes_, piece.streams * tile_bytes);
  }

  void Plan(std::span<const Product> products) {
    inputs_.clear();
    panels_.clear();
    pieces_.clear();
    prepared_bytes_ = activations_ = cost_ = 0;
    for (const auto& [x, projection] : products) {
      if (x.rows == 0) continue;
      const PackedWeight& weight = WeightOf(projection);
      const Layout& layout = weight.layout();
      const Kernel& kernel =
          (narrow_ ? kernels_.narrowing : kernels_.exact)[ToIndex(layout.format)];
      const Input& input = InputFor(x, weight, kernel);
      const auto blocks = static_cast<int>(
          std::min<std::int64_t>(input.panels, CeilDiv(x.rows * input.row_bytes, kResidentBytes)));
      for (int block = 0, first = 0; block < blocks; ++block) {
        const int panels = (input.panels - first) / (blocks - block);
        const int rows = input.FirstRow(first + panels) - input.FirstRow(first);
        // Fetching a byte takes about as long as four multiplications.
        const std::int64_t tile_cost =
            layout.tile_bytes + std::int64_t{layout.inputs} * layout.tiling.outputs * rows / 4;
        ChooseMethod(pieces_.emplace_back(Piece{.projection = &projection,
                                                .layout = layout,
                                                .kernel = &kernel,
                                                .streams = kMaxPassTiles,
                                                .first_panel = input.first_panel + first,
                                                .panels = panels,
                                                .start = cost_,
                                                .tile_cost = tile_cost}));
        cost_ += tile_cost * weight.tiles();
        first += panels;
      }
      scratch_bytes_ = std::max(scratch_bytes_, layout.inputs * sizeof(float));
    }
    Reserve(prepared_, prepared_bytes_);
    for (Pages& pages : scratch_) Reserve(pages, scratch_bytes_);
  }

  const Input& InputFor(Matrix x, const PackedWeight& weight, const Kernel& kernel) {
    const Layout& layout = weight.layout();
    for (auto input = inputs_.rbegin(); input != inputs_.rend(); ++input) {
      const Matrix& other = input->x;
      if (other.data != x.data || other.rows != x.rows || other.cols != x.cols ||
          other.stride != x.stride) {
        break;
      }
      if (input->kernel->prepare == kernel.prepare && input->kernel->max_rows == kernel.max_rows &&
          input->weight->layout().run == layout.run &&
          std::ranges::equal(input->weight->input_order(), weight.input_order())) {
        return *input;
      }
    }

    const Input input{.x = x,
                      .weight = &weight,
                      .kernel = &kernel,
                      .first_panel = Count(panels_),
                      .panels = CeilDiv(x.rows, kernel.max_rows),
                      .row_bytes = std::ptrdiff_t{layout.inputs / layout.run} * kernel.run_bytes};
    for (int panel = 0; panel < input.panels; ++panel) {
      const int first = input.FirstRow(panel);
      const int rows = input.FirstRow(panel + 1) - first;
      panels_.push_back({Count(inputs_), first, rows, prepared_bytes_});
      prepared_bytes_ += RoundUp(rows * input.row_bytes, kCacheLine);
    }
    activations_ += std::int64_t{x.rows} * x.cols;
    return inputs_.emplace_back(input);
  }

  // Each round deals out most of what is left. Long tasks come first, since each starts with a cold
  // stream, and short ones last, so that the threads end together.
  void CutTasks() {
    const int threads = pool_.size();
    cuts_.assign(1, 0);
    while (cuts_.back() < cost_) {
      const std::int64_t share = CeilDiv<std::int64_t>(cost_ - cuts_.back(), threads);
      const bool last = threads == 1 || share < 2 * kSmallestTask;
      const std::int64_t size = last ? std::max(share, kSmallestTask / 4) : share * 2 / 3;
      for (int task = 0; task < threads && cuts_.back() < cost_; ++task) {
        cuts_.push_back(std::min(cuts_.back() + size, cost_));
      }
    }
  }

  void Prepare(const Panel& panel, int thread) const {
    const Input& input = inputs_[panel.input];
    const Layout& layout = input.weight->layout();
    const std::ptrdiff_t piece_bytes = input.kernel->piece_bytes;
    // Every other core holds these lines from the last product.
    for (std::ptrdiff_t at = 0; at < panel.rows * input.row_bytes; at += kCacheLine) {
      PrefetchToWrite(prepared_.data() + panel.offset + at);
    }
    for (int row = 0; row < panel.rows; ++row) {
      const float* x = input.x.Row(panel.first_row + row);
      if (input.x.cols != layout.inputs || !input.weight->input_order().empty()) {
        input.weight->Arrange(x, Scratch(thread));
        x = Scratch(thread);
      }
      input.kernel->prepare(x, layout, prepared_.data() + panel.offset + row * piece_bytes,
                            panel.rows * piece_bytes);
    }
  }

  // Takes the tiles whose cost starts from `from` up to `to`.
  void RunTask(std::int64_t from, std::int64_t to, int thread) const {
    auto piece = std::ranges::upper_bound(pieces_, from, {}, &Piece::start) - 1;
    for (; piece != pieces_.end() && piece->start < to; ++piece) {
      const auto tile_at = [&](std::int64_t cost) {
        return static_cast<int>(
            std::clamp<std::int64_t>(CeilDiv(cost - piece->start, piece->tile_cost), 0,
                                     WeightOf(*piece->projection).tiles()));
      };
      const int first = tile_at(from);
      const int end = tile_at(to);
      // Each stream runs through a part of these tiles.
      const int apart = CeilDiv(end - first, piece->streams);
      for (int i = 0; i < apart; ++i) {
        RunTiles(*piece, {first + i, CeilDiv(end - first - i, apart), apart}, i == 0, thread);
      }
    }
  }

  void RunTiles(const Piece& piece, Tiles tiles, bool cold, int thread) const {
    const Projection& projection = *piece.projection;
    const PackedWeight& weight = WeightOf(projection);
    const Layout& layout = weight.layout();
    alignas(kCacheLine) TileSums sums[kMaxPassTiles];
    const std::byte* const packed = weight.Tile(tiles.first);
    const std::ptrdiff_t stride = tiles.apart * layout.tile_bytes;
    Sweep sweep{.layout = &piece.layout,
                .tile = packed,
                .tiles = tiles.count,
                .stride = stride,
                .ahead_stride = stride,
                .sums = sums};
    for (std::ptrdiff_t i = 0; cold && i < kPrefetchDistance; i += kCacheLine) {
      for (int t = 0; t < tiles.count; ++t) __builtin_prefetch(packed + t * stride + i);
    }
    if (piece.conversion != Conversion::kNone) Convert(piece, scratch_[thread].data(), sweep);

    const int width = layout.tiling.outputs;
    const std::ptrdiff_t share = layout.tile_bytes / piece.panels;
    const std::ptrdiff_t pace =
        CeilDiv(kFullPace * layout.tile_bytes, piece.panels * piece.layout.tile_bytes);
    for (int index = 0; index < piece.panels; ++index) {
      // The passes share the fetching of the next tiles, so that memory never idles. If they read
      // their own tiles in place, the first one ends just ahead of those; if those are cold, it has
      // all of them to fetch.
      const bool in_place = piece.conversion == Conversion::kNone;
      const bool catch_up = in_place && cold && index == 0;
      const std::ptrdiff_t lead = layout.tile_bytes + (index - (in_place ? 1 : 0)) * share;
      sweep.ahead = packed + (in_place ? kPrefetchDistance : 0) + (catch_up ? 0 : lead);
      sweep.pace = catch_up ? kFullPace : pace;

      const Panel& panel = panels_[piece.first_panel + index];
      const auto destination_of = [&](int t) {
        const int col = (tiles.first + t * tiles.apart) * width;
        return Destination{
            .out = projection.out.Row(panel.first_row) + col,
            .stride = projection.out.stride,
            .rows = panel.rows,
            .cols = std::min(width, weight.outputs() - col),
            .bias = projection.bias != nullptr ? projection.bias->data.get() + col : nullptr,
            .accumulate = projection.accumulate};
      };
      for (int t = 0; t < tiles.count; ++t) {
        const Destination to = destination_of(t);
        for (int row = 0; row < to.rows; ++row) {
          PrefetchToWrite(to.out + row * to.stride + to.cols - 1);
        }
      }
      sweep.panel = prepared_.data() + panel.offset;
      piece.kernel->multiply[panel.rows - 1](sweep);
      for (int t = 0; t < tiles.count; ++t) kernels_.store(sums[t], destination_of(t));
    }
  }

  // Rewrites the sweep's tiles into `out`, and points it at those.
  void Convert(const Piece& piece, std::byte* out, Sweep& sweep) const {
    const Layout& layout = WeightOf(*piece.projection).layout();
    for (int t = 0; t < sweep.tiles; ++t) {
      const std::byte* const from = sweep.tile + t * sweep.stride;
      std::byte* const to = out + t * piece.layout.tile_bytes;
      if (piece.conversion == Conversion::kExpand) {
        kernels_.expand(layout, from, to);
      } else {
        kernels_.unpack(layout, piece.layout, from, to);
      }
    }
    sweep.tile = out;
    sweep.stride = piece.layout.tile_bytes;
  }

  float* Scratch(int thread) const { return reinterpret_cast<float*>(scratch_[thread].data()); }

  ThreadPool& pool_;
  const Kernels kernels_;
  const bool narrow_;

  // The plan of the current call.
  std::vector<Input> inputs_;
  std::vector<Panel> panels_;
  std::vector<Piece> pieces_;
  std::vector<std::int64_t> cuts_;  // Task i runs from cuts_[i] to cuts_[i + 1].
  std::ptrdiff_t prepared_bytes_ = 0;
  std::int64_t activations_ = 0;
  std::int64_t cost_ = 0;

  Pages prepared_;
  std::vector<Pages> scratch_;  // For each thread: an arranged row, or converted tiles.
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Multiplier> CreateVectorMultiplier(ThreadPool& pool, const Kernels& kernels,
                                                   bool narrow) {
  return std::make_unique<VectorMultiplier>(pool, kernels, narrow);
}

}  // namespace lockstep::cpu
