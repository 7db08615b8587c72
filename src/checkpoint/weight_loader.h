#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/row_block.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/weight_digest.h"
#include "ops/ops.h"
#include "parallel/shard.h"

namespace lockstep {

// The rows of a matrix, or numbers of a vector, that a rank keeps. If empty, all.
using RowRanges = std::vector<IndexRange>;

// A model's only way to its weights, by name and shape, whatever format they are stored in. Every
// method throws ConfigError if the checkpoint disagrees. The source must outlive it.
class WeightLoader {
 public:
  virtual ~WeightLoader() = default;

  // The rank that it loads for. The caller names that rank's rows of each tensor, except of
  // experts.
  const Shard& shard() const { return shard_; }

  // The type of the KV cache that it loads for.
  DType kv_dtype() const { return kv_dtype_; }

  // The device that it loads onto, or null if it only adds up sizes.
  virtual Ops* device() const { return nullptr; }

  // Whether the name of any tensor begins with `prefix`, which may be a whole name. Never true of
  // random weights, which come under whatever name is asked for.
  bool Has(const std::string& prefix) const { return source_.Has(prefix); }

  // These two are as in TensorSource.
  bool HasMatrix(const std::string& module) const { return source_.HasMatrix(module); }
  bool AreCopies(const std::string& module, const std::string& other) const {
    return source_.AreCopies(module, other);
  }

  // `module` is the tensor's name without ".weight".
  std::unique_ptr<Weight> LoadMatrix(const std::string& module, int outputs, int inputs,
                                     WeightRole role, const RowRanges& local = {});

  // The matrix whose row i is row rows[i] of a stored one of [outputs, inputs]. A module may be
  // asked for several times.
  std::unique_ptr<Weight> LoadRows(const std::string& module, int outputs, int inputs,
                                   std::vector<int> rows, WeightRole role,
                                   const RowRanges& local = {});

  // Returns a matrix for each of the `blocks` of a stored one of [outputs, inputs]. Each rank may
  // ask for other blocks. None of the results has an order of inputs.
  std::vector<std::unique_ptr<Weight>> LoadBlocks(const std::string& module, int outputs,
                                                  int inputs, std::span<const RowBlock> blocks);

  // Opens an embedding that stays on the host, whole for every rank. It takes no device memory.
  std::unique_ptr<HostTable> OpenTable(const std::string& module, const TableShape& shape);

  // Returns whole matrices that add up to a router's. There are two if it is stored in float32 and
  // the device would round it to 16 bits, and otherwise one.
  std::vector<std::unique_ptr<Weight>> LoadPreciseMatrix(const std::string& module, int outputs,
                                                         int inputs);

  // `module` ends in "mlp.experts". The experts may be stored one by one or fused. Each matrix
  // is divided as by SplitOutputs.
  std::vector<Expert> LoadExperts(const std::string& module, const ExpertsSpec& spec);

  // `offset` is added to each number in float32: 1 for a gain that is stored around zero.
  Vector LoadVector(const std::string& name, int size, float offset = 0,
                    const RowRanges& local = {});

  // A small tensor on the host, row-major. Integers may be stored as I64, I32 or BOOL.
  std::vector<float> ReadFloats(const std::string& name, const Shape& shape);
  std::vector<std::int64_t> ReadIntegers(const std::string& name, const Shape& shape);

  // The stored scales of the module `attention`, if the cache is in FP8 and any of them is not 1.
  std::optional<CacheScales> ReadCacheScales(const std::string& attention, int kv_heads) const;

  // Puts on the device what a model has derived from what it read.
  Vector MakeVector(std::span<const float> values, const RowRanges& local = {});

  // Tolerate tensors that the model does not need: one matrix, or all whose names begin with
  // `prefix`, such as "model.visual.".
  void SkipMatrix(const std::string& module) { source_.Skip(module + "."); }
  void SkipPrefix(const std::string& prefix) { source_.Skip(prefix); }

 protected:
  WeightLoader(TensorSource& source, Quantization quantization, const Shard& shard, DType kv_dtype)
      : source_(source), quantization_(quantization), shard_(shard), kv_dtype_(kv_dtype) {}

  virtual Arithmetic arithmetic() const = 0;

  // `share` is the part of the tensor that an average token reads.
  virtual std::unique_ptr<Weight> CreateWeight(const StoredMatrix& matrix, const RowRanges& local,
                                               Quantization quantization, double share) = 0;
  virtual Vector CreateVector(int size, const FloatReader& read, const RowRanges& local,
                              double share) = 0;

  // Is shown every tensor that a model reads on the host.
  virtual void Observe(std::span<const std::byte> /*bytes*/) {}
  virtual void ObserveTable(const HostTable& /*table*/) {}

  // Calls `create` with what stands for `matrix`, whose contents it may borrow meanwhile. The parts
  // that `create` makes of it are not observed, since the whole is.
  virtual void LendWhole(const StoredMatrix& matrix, Quantization /*quantization*/,
                         const MatrixConsumer& create) {
    create(matrix.outline);
  }

 private:
  std::unique_ptr<Weight> CreateForRole(const StoredMatrix& matrix, const RowRanges& local,
                                        WeightRole role);

  TensorSource& source_;
  Quantization quantization_;
  Shard shard_;
  DType kv_dtype_;
};

// Checks names and shapes, adds up sizes, and returns placeholders that have a shape and no
// contents. Only AreCopies and the Read methods read anything. `ops` must outlive it.
class SizingLoader final : public WeightLoader {
 public:
  SizingLoader(const Ops& ops, TensorSource& source, Quantization quantization,
               const Shard& shard = {}, DType kv_dtype = DType::kBFloat16)
      : WeightLoader(source, quantization, shard, kv_dtype), ops_(ops) {}

  // What DeviceLoader would allocate for the same calls.
  std::int64_t bytes() const { return bytes_; }

  // The part of that which one token reads: no table, and only its share of the experts.
  std::int64_t bytes_per_token() const;

  // The parts of those two that belong to experts which a token may or may not choose.
  std::int64_t expert_bytes() const { return expert_bytes_; }
  std::int64_t expert_bytes_per_token() const;

 private:
  std::unique_ptr<Weight> CreateWeight(const StoredMatrix& matrix, const RowRanges& local,
                                       Quantization quantization, double share) override;
  Vector CreateVector(int size, const FloatReader& read, const RowRanges& local,
                      double share) override;
  Arithmetic arithmetic() const override { return ops_.arithmetic(); }
  void Add(std::int64_t bytes, double share);

  const Ops& ops_;
  std::int64_t bytes_ = 0;
  double bytes_per_token_ = 0;
  std::int64_t expert_bytes_ = 0;
  double expert_bytes_per_token_ = 0;
};

// Puts copies of weights on the device, holding one matrix of the source at a time. Nothing that it
// returns refers to the source, and only a HostTable to its files. `ops` must outlive it.
class DeviceLoader final : public WeightLoader {
 public:
  // If there is a `digest`, all that is asked for is added to it, whatever this rank holds of it.
  DeviceLoader(Ops& ops, TensorSource& source, Quantization quantization, const Shard& shard = {},
               DType kv_dtype = DType::kBFloat16, WeightDigest* digest = nullptr)
      : WeightLoader(source, quantization, shard, kv_dtype), ops_(ops), digest_(digest) {}

  Ops* device() const override { return &ops_; }

 private:
  std::unique_ptr<Weight> CreateWeight(const StoredMatrix& matrix, const RowRanges& local,
                                       Quantization quantization, double share) override;
  Vector CreateVector(int size, const FloatReader& read, const RowRanges& local,
                      double share) override;
  Arithmetic arithmetic() const override { return ops_.arithmetic(); }
  void Observe(std::span<const std::byte> bytes) override;
  void ObserveTable(const HostTable& table) override;
  void LendWhole(const StoredMatrix& matrix, Quantization quantization,
                 const MatrixConsumer& create) override;

  Ops& ops_;
  WeightDigest* digest_;
};

}  // namespace lockstep
