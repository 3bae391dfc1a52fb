package serving

// Zeros are the paths of a spec's fields that were written as false, 0, "" or []. The Go types
// cannot tell those from fields that were left out, and a merge must. Berth's managers fill this in
// when they read an object. It is never stored.
type Zeros [][]string
