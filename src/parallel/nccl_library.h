#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>

namespace lockstep {

// The little of NCCL's interface that is used, so that building needs none of its files. It is that
// of version 2.14, which later ones keep.
struct Nccl {
  static constexpr int kSuccess = 0;
  static constexpr int kInProgress = 7;
  static constexpr int kInt8 = 0;

  struct UniqueId {
    std::array<char, 128> bytes;
  };

  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xCAFEBEEF;
    unsigned version = 21400;
    int blocking = 1;
  };

  int (*get_unique_id)(UniqueId* id);
  int (*comm_init_rank_config)(void** comm, int ranks, UniqueId id, int rank, Config* config);
  int (*comm_abort)(void* comm);
  int (*comm_get_async_error)(void* comm, int* error);
  int (*all_gather)(const void* sent, void* received, std::size_t count, int type, void* comm,
                    void* stream);
  const char* (*get_error_string)(int error);
};

// Takes the copy that the process already has, or else $VLLM_NCCL_SO_PATH if that is set, or else
// libnccl.so.2 from the library path, or else pip's. Throws ConfigError.
Nccl LoadNccl();

// The file of pip's package nvidia-nccl, in the Python environment that has this program, in one
// whose programs are on $PATH, or in the user's own.
std::optional<std::filesystem::path> FindPipsNccl();

}  // namespace lockstep
