package domain

import "context"

// CheckID reads the resource that id names, of the kind that the create named ref makes. It returns
// false and no error if that read is impossible.
func (d *Domain) CheckID(ctx context.Context, ref, id string) (isChecked bool, err error) {
	write, err := d.engine.Record(ctx, ref)
	if err != nil {
		return false, err
	}
	if err := d.checkIDForm(id); err != nil {
		return false, err
	}
	resource, err := d.readCreated(ctx, write, id)
	return resource != "", err
}
