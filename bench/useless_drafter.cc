#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"
#include "benchmarks.h"
#include "harness/dice.h"
#include "ops/dtype.h"

namespace lockstep::bench {

void WriteRandomEagle3(const std::filesystem::path& target, const test::TempDir& folder) {
  Json config = ReadJsonFile(target / "config.json");
  config["num_hidden_layers"] = 1;
  folder.Write("config.json", DumpJson(config));

  const int hidden = config.at("hidden_size");
  const int width = config.at("intermediate_size");
  const int heads = config.at("num_attention_heads");
  const int head_dim = config.value("head_dim", hidden / heads);
  const int kv = config.value("num_key_value_heads", heads) * head_dim;

  test::Dice dice(1);
  Json header;
  std::string data;
  const auto add = [&](const std::string& module, const std::vector<int>& shape) {
    const std::size_t begin = data.size();
    for (int i = 0; i < shape.front() * (shape.size() == 2 ? shape.back() : 1); ++i) {
      const std::uint16_t bits = FloatToBFloat16(static_cast<float>(dice.Between(-99, 99)) / 2000);
      data.append(reinterpret_cast<const char*>(&bits), sizeof bits);
    }
    header[module + ".weight"] = {
        {"dtype", "BF16"}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
  };
  add("fc", {hidden, 3 * hidden});
  add("midlayer.self_attn.q_proj", {heads * head_dim, 2 * hidden});
  add("midlayer.self_attn.k_proj", {kv, 2 * hidden});
  add("midlayer.self_attn.v_proj", {kv, 2 * hidden});
  add("midlayer.self_attn.o_proj", {hidden, heads * head_dim});
  add("midlayer.mlp.gate_proj", {width, hidden});
  add("midlayer.mlp.up_proj", {width, hidden});
  add("midlayer.mlp.down_proj", {hidden, width});
  for (const char* norm : {"midlayer.input_layernorm", "midlayer.hidden_norm",
                           "midlayer.post_attention_layernorm", "norm"}) {
    add(norm, {hidden});
  }

  const std::string text = DumpJson(header);
  const std::uint64_t length = text.size();
  folder.Write("model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data);
}

}  // namespace lockstep::bench
