#include "base/file.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace lockstep {
namespace {

// Windows PowerShell writes UTF-16 with a mark unless it is told otherwise.
const char* MarkedEncoding(std::string_view text) {
  using std::string_view_literals::operator""sv;
  if (text.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (text.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (text.starts_with("\xFF\xFE")) return "UTF-16LE";
  return text.starts_with("\xFE\xFF") ? "UTF-16BE" : nullptr;
}

std::string ToUtf8(std::string text, const char* encoding, const std::filesystem::path& path) {
  std::string converted(text.size() * 2, '\0');
  char* in = text.data();
  char* out = converted.data();
  std::size_t unread = text.size();
  std::size_t room = converted.size();
  if (iconv_t converter = iconv_open("UTF-8", encoding);
      reinterpret_cast<std::intptr_t>(converter) != -1) {
    iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
  }
  if (unread > 0) {
    throw ConfigError("{} is marked as {}, but cannot be read so from byte {}. Save it as UTF-8.",
                      path.string(), encoding, text.size() - unread);
  }
  converted.resize(converted.size() - room);
  return converted;
}

}  // namespace

std::string ReadTextFile(const std::filesystem::path& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    text.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
  }
  if (!file || std::ferror(file.get())) {
    throw ConfigError("Cannot read {}: {}.", path.string(), std::generic_category().message(errno));
  }

  if (const char* encoding = MarkedEncoding(text)) text = ToUtf8(std::move(text), encoding, path);
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (std::string_view(text).substr(0, 2).find('\0') != std::string_view::npos) {
    throw ConfigError("{} has NUL bytes, like UTF-16 without a byte-order mark. Save it as UTF-8.",
                      path.string());
  }
  return text;
}

}  // namespace lockstep
