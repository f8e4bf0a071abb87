// Package docs checks the examples and the manual against the product.
package docs
