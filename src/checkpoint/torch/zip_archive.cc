#include "checkpoint/torch/zip_archive.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "checkpoint/torch/byte_cursor.h"

namespace lockstep {
namespace {

constexpr std::string_view kMemberMagic = "PK\3\4";
constexpr std::string_view kEntryMagic = "PK\1\2";
constexpr std::string_view kEndMagic = "PK\5\6";
constexpr std::string_view kEnd64Magic = "PK\6\6";
constexpr std::string_view kLocatorMagic = "PK\6\7";

void ExpectMagic(ByteCursor& cursor, std::string_view magic) {
  if (cursor.Take(magic.size()) != magic) throw Error("its zip directory points to no record");
}

struct Directory {
  std::uint64_t entries = 0;
  std::uint64_t offset = 0;
};

Directory FindDirectory(std::string_view archive) {
  constexpr std::size_t kLongestEnd = 22 + 0xFFFF;  // With its comment.
  constexpr std::size_t kLocatorBytes = 20;
  const std::size_t tail = archive.size() - std::min(archive.size(), kLongestEnd);
  const std::size_t found = archive.substr(tail).rfind(kEndMagic);
  if (found == std::string_view::npos) throw Error("it is truncated before its zip directory");
  const std::size_t end = tail + found;

  ByteCursor record(archive, end + 10);
  Directory directory{.entries = record.Read<std::uint16_t>()};
  record.Take(4);
  directory.offset = record.Read<std::uint32_t>();
  record.Take(record.Read<std::uint16_t>());
  if (end < kLocatorBytes || !archive.substr(end - kLocatorBytes).starts_with(kLocatorMagic)) {
    return directory;
  }
  ByteCursor wide(archive, ByteCursor(archive, end - kLocatorBytes + 8).Read<std::uint64_t>());
  ExpectMagic(wide, kEnd64Magic);
  wide.Take(28);
  directory.entries = wide.Read<std::uint64_t>();
  wide.Take(8);
  directory.offset = wide.Read<std::uint64_t>();
  return directory;
}

// The 64-bit values of the fields that did not fit in 32.
ByteCursor FindWideFields(ByteCursor extras) {
  constexpr int kZip64Tag = 1;
  while (!extras.empty()) {
    const int tag = extras.Read<std::uint16_t>();
    const std::string_view data = extras.Take(extras.Read<std::uint16_t>());
    if (tag == kZip64Tag) return ByteCursor(data);
  }
  return extras;
}

std::string_view ContentsAt(std::string_view archive, std::uint64_t offset, std::uint64_t size) {
  ByteCursor member(archive, offset);
  ExpectMagic(member, kMemberMagic);
  member.Take(22);
  const int name_bytes = member.Read<std::uint16_t>();
  const int extra_bytes = member.Read<std::uint16_t>();
  member.Take(name_bytes + extra_bytes);
  return member.Take(size);
}

}  // namespace

std::map<std::string_view, std::string_view> ListZipMembers(std::string_view archive) {
  const Directory directory = FindDirectory(archive);
  ByteCursor entry(archive, directory.offset);
  std::map<std::string_view, std::string_view> members;
  for (std::uint64_t i = 0; i < directory.entries; ++i) {
    ExpectMagic(entry, kEntryMagic);
    entry.Take(4);
    const bool encrypted = (entry.Read<std::uint16_t>() & 1) != 0;
    const bool compressed = entry.Read<std::uint16_t>() != 0;
    entry.Take(8);
    std::uint64_t stored_size = entry.Read<std::uint32_t>();
    std::uint64_t size = entry.Read<std::uint32_t>();
    const int name_bytes = entry.Read<std::uint16_t>();
    const int extra_bytes = entry.Read<std::uint16_t>();
    const int comment_bytes = entry.Read<std::uint16_t>();
    entry.Take(8);
    std::uint64_t offset = entry.Read<std::uint32_t>();
    const std::string_view name = entry.Take(name_bytes);
    ByteCursor wide = FindWideFields(ByteCursor(entry.Take(extra_bytes)));
    entry.Take(comment_bytes);
    for (std::uint64_t* field : {&size, &stored_size, &offset}) {
      if (*field == 0xFFFFFFFF) *field = wide.Read<std::uint64_t>();
    }
    if (encrypted || compressed || stored_size != size) {
      throw Error("its member {:.200} is compressed or encrypted", name);
    }
    if (!members.emplace(name, ContentsAt(archive, offset, size)).second) {
      throw Error("it has two members named {:.200}", name);
    }
  }
  return members;
}

}  // namespace lockstep
