#pragma once

#include <string_view>

// Whatever becomes part of a path in the cache passes one of these first, so that neither a server
// nor a file can name a place outside it.
namespace lockstep::hub {

bool IsRepoId(std::string_view text);  // "name" or "owner/name".
bool IsCommit(std::string_view text);
bool IsSha256(std::string_view text);
bool IsEtag(std::string_view text);

// A file's name or a revision: a path that only ever descends.
bool IsRelativeName(std::string_view text);

}  // namespace lockstep::hub
