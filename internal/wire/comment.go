package wire

import "context"

type commentKey struct{}

// WithComment returns a context that offers a comment for the database's log. It travels
// beside a transaction and not in it, since a host's own client may talk to libovsdb's
// in-memory server, which has no comment operation. Only package ovsclient takes the offer.
func WithComment(ctx context.Context, comment string) context.Context {
	return context.WithValue(ctx, commentKey{}, comment)
}

// Comment returns the comment that a context offers, or "".
func Comment(ctx context.Context) string {
	comment, _ := ctx.Value(commentKey{}).(string)
	return comment
}
