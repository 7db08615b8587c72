#include "checkpoint/host_table.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <climits>
#include <list>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/check.h"
#include "base/ids.h"
#include "base/rank_fault.h"
#include "base/thread_pool.h"
#include "checkpoint/decode_row.h"
#include "checkpoint/digest.h"
#include "checkpoint/formats/parts.h"
#include "checkpoint/hash_memo.h"
#include "checkpoint/random_matrix.h"
#include "checkpoint/tensor_table.h"

namespace lockstep {
namespace {

// A mapping of the table's own, since the source's ends with the loading.
struct TableFile {
  explicit TableFile(const std::filesystem::path& path) : mapped(path), stamp(StampOf(path)) {
    mapped.ExpectRandomReads();
  }

  // A file that is replaced or removed stays mapped as it was. One that is overwritten does not.
  void CheckUnchanged() const {
    const FileStamp now = StampOf(mapped.path());
    if (now.inode != stamp.inode || (now.size == stamp.size && now.written == stamp.written))
      return;
    throw RankFault("{} was overwritten while the model reads its embeddings from it.",
                    mapped.path().string());
  }

  MappedFile mapped;
  FileStamp stamp;
};

struct TablePiece {
  const TableFile* file = nullptr;
  std::span<const std::byte> bytes;
};

std::uint64_t HashPiece(ThreadPool& threads, const TablePiece& piece) {
  constexpr std::size_t kStep = 4 << 20;
  const MappedFile& mapped = piece.file->mapped;
  const auto compute = [&] {
    std::atomic<std::uint64_t> sum = 0;
    threads.ParallelFor(static_cast<int>(CeilDiv(piece.bytes.size(), kStep)), [&](int task, int) {
      const std::span rest = piece.bytes.subspan(task * kStep);
      const std::span bytes = rest.first(std::min(rest.size(), kStep));
      mapped.Prefetch(bytes);
      sum += Digest().Add(bytes).Add(task).value();
      mapped.Release(bytes);
    });
    return sum.load();
  };
  if (piece.bytes.size() <= kStep) return compute();
  return RecallHash(DefaultMemoFolder(), piece.file->stamp,
                    piece.bytes.data() - mapped.bytes().data(), piece.bytes.size(), compute);
}

class MappedTable final : public HostTable {
 public:
  MappedTable(TensorTable& tensors, const std::string& module, const TableShape& shape)
      : width_(shape.width) {
    const bool whole = tensors.Find(module + ".weight").has_value();
    shard_rows_ = whole ? shape.rows : CeilDiv<std::int64_t>(shape.rows, shape.shards);
    for (int i = 0; i < (whole ? 1 : shape.shards); ++i) {
      const std::string name = whole ? module : fmt::format("{}.shard_{}", module, i);
      const std::int64_t rows = std::min(shard_rows_, shape.rows - i * shard_rows_);
      rows > 0 ? AddShard(tensors, module, name, rows) : tensors.Skip(name + ".");
    }
  }

  void Gather(ThreadPool& threads, std::span<const std::int64_t> rows,
              std::span<float> out) const override {
    CHECK(out.size() == rows.size() * width_, "{} floats for {} rows", out.size(), rows.size());
    std::set<const TableFile*> files;
    for (const std::int64_t row : rows) {
      const TableShard& shard = shards_.at(row / shard_rows_);
      files.insert({shard.codes.file, shard.scales.value_or(shard.codes).file});
    }
    for (const TableFile* file : files) file->CheckUnchanged();
    // All reads are under way before the first is awaited, so a cold disk serves them together.
    threads.ParallelFor(Count(rows), [&](int i, int) { Prefetch(rows[i]); });
    threads.ParallelFor(Count(rows), [&](int i, int) {
      DecodeRow(shards_[rows[i] / shard_rows_].matrix, static_cast<int>(rows[i] % shard_rows_),
                out.subspan(i * width_, width_));
    });
    for (const TableFile* file : files) file->CheckUnchanged();
  }

  std::uint64_t Hash(ThreadPool& threads, int part, int parts) const override {
    std::uint64_t sum = 0;
    for (int i = part; i < Count(shards_); i += parts) {
      const auto& [matrix, codes, scales] = shards_[i];
      Digest digest;
      digest.Add(i).Add(NameOf(matrix.dtype)).Add(HashPiece(threads, codes));
      if (scales) digest.Add(HashPiece(threads, *scales));
      if (matrix.encoding) digest.Add(std::bit_cast<std::uint32_t>(matrix.encoding->global_scale));
      sum += digest.value();
    }
    return sum;
  }

 private:
  struct TableShard {
    HostMatrix matrix;
    TablePiece codes;
    std::optional<TablePiece> scales;  // Those of its rows' blocks.
  };

  void AddShard(TensorTable& tensors, const std::string& module, const std::string& name,
                std::int64_t rows) {
    static constexpr float kOne = 1;
    const Tensor weight = tensors.Claim(name + ".weight");
    const auto width = static_cast<int>(width_);
    const bool nvfp4 = weight.type() == "U8" && width % kNvfp4.group_inputs == 0;
    weight.Expect({rows, nvfp4 ? width / 2 : width});
    if (rows > INT_MAX) weight.Refuse("has too many rows. Cut the table into more shards.");

    TableShard shard{.codes = Map(weight)};
    shard.matrix = {
        .data = shard.codes.bytes.data(), .outputs = static_cast<int>(rows), .inputs = width};
    if (nvfp4) {
      const Tensor scales = tensors.Claim(name + ".weight_scale");
      shard.scales = Map(scales.Expect({"F8_E4M3"}, {rows, width / kNvfp4.group_inputs}));
      Encoding& encoding = shard.matrix.encoding.emplace(kNvfp4);
      encoding.scales = shard.scales->bytes.data();
      encoding.global_scale = ReadGlobalScale(tensors.Claim(module + ".weight_scale_2"));
    } else if (weight.type() == "F8_E4M3") {
      shard.matrix.encoding = {
          .code_type = CodeType::kE4M3,
          .scale_type = ScaleType::kFloat32,
          .group_inputs = width,
          .group_outputs = shard.matrix.outputs,
          .scales = reinterpret_cast<const std::byte*>(&kOne),
          .global_scale = ReadGlobalScale(tensors.Claim(module + ".weight_scale"))};
    } else {
      shard.matrix.dtype = weight.FloatType();
    }
    shards_.push_back(shard);
  }

  TablePiece Map(const Tensor& tensor) {
    const MappedFile& source = tensor.file();
    auto file = std::ranges::find_if(
        files_, [&](const TableFile& known) { return known.mapped.path() == source.path(); });
    if (file == files_.end()) file = files_.emplace(file, source.path());
    if (file->mapped.bytes().size() != source.bytes().size()) {
      tensor.Refuse("has changed while it was loading. Start again once it is complete.");
    }
    return {&*file, file->mapped.bytes().subspan(tensor.bytes().data() - source.bytes().data(),
                                                 tensor.bytes().size())};
  }

  void Prefetch(std::int64_t row) const {
    const TableShard& shard = shards_[row / shard_rows_];
    const auto prefetch = [&](const TablePiece& piece) {
      const std::size_t size = piece.bytes.size() / shard.matrix.outputs;
      piece.file->mapped.Prefetch(piece.bytes.subspan(row % shard_rows_ * size, size));
    };
    prefetch(shard.codes);
    if (shard.scales) prefetch(*shard.scales);
  }

  std::size_t width_;
  std::int64_t shard_rows_ = 0;
  std::list<TableFile> files_;
  std::vector<TableShard> shards_;
};

class RandomTable final : public HostTable {
 public:
  RandomTable(std::string module, int width) : module_(std::move(module)), width_(width) {}

  void Gather(ThreadPool& threads, std::span<const std::int64_t> rows,
              std::span<float> out) const override {
    threads.ParallelFor(Count(rows), [&](int i, int) {
      const std::string name = fmt::format("{}.{}", module_, rows[i]);
      std::ranges::copy(RandomFloats(name, DType::kBFloat16, width_, 0, 1),
                        out.subspan(i * width_).begin());
    });
  }

  std::uint64_t Hash(ThreadPool& /*threads*/, int part, int /*parts*/) const override {
    return part == 0 ? Digest().Add(module_).value() : 0;
  }

 private:
  std::string module_;
  std::size_t width_;
};

}  // namespace

std::unique_ptr<HostTable> ClaimMappedTable(TensorTable& tensors, const std::string& module,
                                            const TableShape& shape) {
  return std::make_unique<MappedTable>(tensors, module, shape);
}

std::unique_ptr<HostTable> CreateRandomTable(const std::string& module, const TableShape& shape) {
  return std::make_unique<RandomTable>(module, shape.width);
}

}  // namespace lockstep
