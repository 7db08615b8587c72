#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace lockstep {

class TensorTable;
class ThreadPool;

struct TableShape {
  std::int64_t rows = 0;
  int width = 0;
  int shards =
      1;  // It is stored whole, or cut into this many tensors of equal length but the last.
};

// An embedding table that is too large to load. It stays in its files, whose pages the kernel
// caches and all ranks share. It may outlive its source.
class HostTable {
 public:
  virtual ~HostTable() = default;

  // Writes the rows to `out`, one after another. Throws RankFault if a file has been overwritten.
  virtual void Gather(ThreadPool& threads, std::span<const std::int64_t> rows,
                      std::span<float> out) const = 0;

  // Hashes part number `part` of the contents. The sum over all parts does not depend on `parts`.
  virtual std::uint64_t Hash(ThreadPool& threads, int part, int parts) const = 0;
};

// Claims a table of floats, of FP8 with one scale, or of NVFP4. Throws ConfigError.
std::unique_ptr<HostTable> ClaimMappedTable(TensorTable& tensors, const std::string& module,
                                            const TableShape& shape);

// Makes up each row when it is asked for, from the name and the row's index.
std::unique_ptr<HostTable> CreateRandomTable(const std::string& module, const TableShape& shape);

}  // namespace lockstep
