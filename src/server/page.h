// The web page, built from web/: one HTML file with its script and its styles inside.
#pragma once

#include "base/reader.h"

struct reader page_html(void);
