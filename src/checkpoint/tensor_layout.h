#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace lockstep {

// How a container's weight files differ from transformers'. An empty function means that they do
// not.
struct TensorLayout {
  // Finds the files in a folder. Throws ConfigError.
  std::function<std::vector<std::filesystem::path>(const std::filesystem::path&)> find_files;
  // Gives transformers' name for a stored one, or nothing for a tensor that no model reads.
  std::function<std::string(const std::string&)> rename;
  // Gives the stored row for each of a module's rows, or nothing if they are in order.
  std::function<std::vector<int>(const std::string& module, int rows)> order_rows;
};

}  // namespace lockstep
