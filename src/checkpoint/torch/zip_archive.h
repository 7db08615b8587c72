#pragma once

#include <map>
#include <string_view>

namespace lockstep {

// The contents of each member of a zip or zip64 archive, by name, as views of `archive`. Throws an
// Error that holds half a sentence if it is damaged or a member is compressed.
std::map<std::string_view, std::string_view> ListZipMembers(std::string_view archive);

}  // namespace lockstep
